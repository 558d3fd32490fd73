"""`repo`: an apt repository with a whole stack split, which follows the distribution."""
