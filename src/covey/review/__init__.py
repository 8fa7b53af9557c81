"""The review page, served with editing. `covey ui` starts it."""
