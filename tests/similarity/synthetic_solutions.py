"""Solutions to pong_dqn's four short functions, generated independently at random, and obfuscated copies.

In the forms below, «a¦b¦c» is one choice. Earlier options are likelier, as the obvious way is in a real class.
"""

import ast
import re

from rlgrade.course import BUILT_IN_COURSE, Course

PONG = Course(BUILT_IN_COURSE)["pong_dqn"]
RANDOM = (
    "«random.randrange(ACTIONS)¦random.randint(0, ACTIONS - 1)¦np.random.randint(ACTIONS)¦np.random.choice(ACTIONS)"
    "¦np.random.randint(0, ACTIONS)¦random.choice(range(ACTIONS))¦int(np.random.randint(len(readout_t)))»"
)
BEST = "«np.argmax(readout_t)¦int(np.argmax(readout_t))¦readout_t.argmax()¦list(readout_t).index(max(readout_t))»"
COIN = "«random.random()¦np.random.rand()¦np.random.random()¦random.uniform(0, 1)» «<¦<=» epsilon"
EARLY, LATER = "«t < OBSERVE¦t <= OBSERVE¦OBSERVE > t»", "«t > OBSERVE¦t >= OBSERVE¦not t < OBSERVE»"
STEP = "«(INITIAL_EPSILON - FINAL_EPSILON) / EXPLORE¦(INITIAL_EPSILON - FINAL_EPSILON) / float(EXPLORE)»"
STACK = (
    "«np.append(s_t[:, :, 1:], «frame.reshape(80, 80, 1)¦np.reshape(frame, (80, 80, 1))¦frame[:, :, None]», axis=2)"
    "¦np.concatenate(«[s_t[:, :, 1:], frame[..., None]]¦(s_t[:, :, 1:], np.expand_dims(frame, «2¦-1¦axis=2»))"
    "¦(s_t[..., 1:], frame[:, :, np.newaxis])», axis=«2¦-1»)¦np.dstack(«[s_t[:, :, 1:], frame]¦(s_t[..., 1:], frame)»)"
    "¦np.roll(s_t, -1, axis=«2¦-1»)\n«after[:, :, -1]¦after[..., -1]¦after[:, :, 3]» = frame"
    "¦«s_t.copy()¦np.zeros_like(s_t)¦np.empty((80, 80, 4))»\nafter[:, :, :3] = s_t[:, :, 1:]\nafter[:, :, 3] = frame»"
)
NEXT = "«np.max(readout_j1_batch[i])¦max(readout_j1_batch[i])¦readout_j1_batch[i].max()¦np.amax(readout_j1_batch[i])»"
ALL_NEXT = "«np.max(readout_j1_batch, axis=«1¦-1»)¦readout_j1_batch.max(«axis=1¦1»)¦np.amax(readout_j1_batch, 1)»"
LOOP_HEADER = "for i in «range(len(r_batch))¦range(0, len(r_batch))¦range(BATCH)¦range(r_batch.shape[0])»"
OVER, RESULT = "terminal_batch[i]«¦ == True»", "return «out¦np.array(out)¦np.asarray(out, dtype=np.float32)»"
FUNCTION_FORMS = [
    f"«if «{EARLY} or {COIN}¦{COIN} or {EARLY}»:\n    return {RANDOM}\n«¦else:\n    »return {BEST}"
    f"¦«¦action = 0\n»if {EARLY} or {COIN}:\n    action = {RANDOM}\nelse:\n    action = {BEST}\nreturn action"
    f"¦if {EARLY}:\n    return {RANDOM}\n«if¦elif» {COIN}:\n    return {RANDOM}\nreturn {BEST}"
    f"¦explore = {EARLY} or {COIN}\nreturn {RANDOM} if explore else {BEST}»",
    f"«if «epsilon > FINAL_EPSILON and {LATER}¦{LATER} and epsilon > FINAL_EPSILON»:\n"
    f"    epsilon «-=¦= epsilon -» {STEP}\nreturn «epsilon¦max(epsilon, FINAL_EPSILON)¦float(epsilon)»"
    f"¦if {EARLY}:\n    return epsilon\n«return max(FINAL_EPSILON, epsilon - {STEP})"
    f"¦step = {STEP}\nreturn max(«epsilon - step, FINAL_EPSILON¦FINAL_EPSILON, epsilon - step»)"
    f"¦epsilon -= {STEP}\nif epsilon < FINAL_EPSILON:\n    epsilon = FINAL_EPSILON\nreturn epsilon»»",
    "image, reward, over = game_state.frame_step(a_t)\n"
    f"frame = «preprocess(image)¦preprocess(image).astype(s_t.dtype)¦np.array(preprocess(image))»\nafter = {STACK}\n"
    "return «after, reward, over¦(after, reward, over)¦after, reward, bool(over)»",
    f"«out = «[]¦list()»\n{LOOP_HEADER}:\n    if {OVER}:\n        out.append(r_batch[i])\n    else:\n"
    f"        out.append(«r_batch[i] + GAMMA * {NEXT}¦GAMMA * {NEXT} + r_batch[i]»)\n{RESULT}"
    f"¦«best = {ALL_NEXT}\nreturn r_batch + GAMMA * best¦return r_batch + GAMMA * {ALL_NEXT}» * "
    "«(1 - terminal_batch)¦~terminal_batch¦(1.0 - terminal_batch.astype(«float¦np.float32»))"
    "¦np.logical_not(terminal_batch)»"
    f"¦out = «np.zeros(len(r_batch))¦np.zeros_like(r_batch)»\n{LOOP_HEADER}:\n    out[i] = r_batch[i]\n"
    f"    if not terminal_batch[i]:\n        out[i] += GAMMA * {NEXT}\n{RESULT}"
    f"¦best = {ALL_NEXT}\nreturn np.where(terminal_batch, r_batch, r_batch + GAMMA * best)"
    "¦out = []\nfor r, q, over in zip(r_batch, readout_j1_batch, terminal_batch):\n"
    f"    out.append(r if over else r + GAMMA * «np.max(q)¦max(q)¦q.max()»)\n{RESULT}»",
]
_INNERMOST = re.compile("«([^«»]*)»")


def generate_solution(rng):
    def choose_option(match):
        options = match[1].split("¦")
        return rng.choices(options, [1 / rank for rank in range(1, len(options) + 1)])[0]

    def expand_form(form):
        while _INNERMOST.search(form):
            form = _INNERMOST.sub(choose_option, form)
        return form.replace("\n", "\n    ")

    forms = iter(FUNCTION_FORMS)
    return re.sub(
        r"raise NotImplementedError.*",
        lambda _: expand_form(next(forms)),
        PONG.bundle.skeleton["q_learning.py"].decode(),
    )


def obfuscate_code(text):
    """Return `text` with its locals renamed, no comments, another layout and its functions in reverse order."""
    tree = ast.parse(text)
    indices = [n for n, node in enumerate(tree.body) if isinstance(node, ast.FunctionDef)]
    for index, function in zip(indices, [tree.body[n] for n in reversed(indices)], strict=True):
        tree.body[index], nodes = function, list(ast.walk(function))
        local_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        for node in nodes:
            for field in ("id", "arg"):
                if not isinstance(node, ast.keyword) and getattr(node, field, None) in local_names:
                    setattr(node, field, f"my_{getattr(node, field)[::-1]}")
    return ast.unparse(tree) + "\n"


def edit_code(text, rng):
    """Obfuscate `text`, add a statement, and pass one function's result through a new variable."""
    tree = ast.parse(text)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    added = f"{rng.choice(['print', 'repr', 'abs', 'str'])}({rng.randrange(1000)} + 1)"
    block = rng.choice(functions).body
    block.insert(rng.randrange(1, len(block)), ast.parse(added).body[0])
    block = rng.choice([function.body for function in functions if isinstance(function.body[-1], ast.Return)])
    block[-1:] = ast.parse(f"answer = {ast.unparse(block[-1].value)}\nreturn answer").body
    return obfuscate_code(ast.unparse(tree))
