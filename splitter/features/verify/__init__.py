"""`verify`: proof, without a GPU, that a split keeps its promises. It shares no decision with the planner."""
