"""From the files of an archive or project to utterances. Loads no torch."""
