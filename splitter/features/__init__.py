"""One folder for each thing that a user asks for: api.py is called, run.py does the job, and report.py words it."""
