rt_add_family(carbon)
