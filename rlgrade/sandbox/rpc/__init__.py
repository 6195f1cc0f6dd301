"""The protocol between trusted code and a student's process. It carries plain data, and never code."""
