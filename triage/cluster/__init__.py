"""`triage job`: captures every node of a job."""
