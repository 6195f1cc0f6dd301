"""An autograder for Gradescope: `package` writes the zip, and `autograder` is what runs there."""
