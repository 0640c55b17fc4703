rt_add_family(supercon)
