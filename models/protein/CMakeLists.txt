rt_add_family(protein)
