"""The patient's side: phosphene maps, their files and layouts, and the stimulator's limits."""
