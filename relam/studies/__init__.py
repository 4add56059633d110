"""Studies: many steps, with sweeps, from one TOML file or Python mapping."""
