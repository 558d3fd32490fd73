"""What the commands print: text, JSON, HTML, JUnit and Markdown."""
