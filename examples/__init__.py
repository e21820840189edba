"""Small applications, each about one feature. The sample shop is in the other top-level folders."""
