rt_add_family(betarho)
