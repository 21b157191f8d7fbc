"""Starting the jobs of a command, and the processes of a job."""
