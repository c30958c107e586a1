"""Running a compiled model: its members, their trunks and their passes."""
