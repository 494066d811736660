"""The commands: each a thin call to a public function."""
