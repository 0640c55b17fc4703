encoder: {state_layer: 2, pool_type: centered_mean, pool_radius: 3}
predictor: {d_state: 12, n_heads: 2, n_layers: 4}
action: {d_action: 8, max_len: 6}
