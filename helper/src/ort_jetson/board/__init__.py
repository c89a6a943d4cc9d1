"""What reads the machine: its board, release, GPU, driver and libraries."""
