"""What operators do: read timelines, settle writes, export, erase and rotate keys."""
