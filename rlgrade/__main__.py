from rlgrade.cli import main

main()
