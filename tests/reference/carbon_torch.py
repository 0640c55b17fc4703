"""Carbon's tokens, and its rows and likelihoods over whole windows from transformers' Llama."""

import torch

START = 5  # the tiny models' first token for DNA


def encode(window, start=START):
    words = [window[at : at + 6].ljust(6, "A") for at in range(0, len(window), 6)]
    digits = str.maketrans("ATCG", "0123")
    ids = [2 if "N" in word else 3 + int(word.translate(digits), 4) for word in words]
    return start + torch.tensor([[0, *ids, 1]])


def rows_of(model, window, layer):
    return model(encode(window), output_hidden_states=True).hidden_states[layer][0]


def likelihood(model, window):
    tokens = encode(window)
    log_probabilities = model(tokens).logits[0, :-1].double().log_softmax(1)
    return log_probabilities.gather(1, tokens[0, 1:, None]).sum().item()


def continuation(model, prompt, words):
    """Greedy, among the 6-mers, with no cache."""
    tokens = encode(prompt[len(prompt) % 6 :])[:, :-1]
    bases = ""
    for _ in range(words):
        word = model(tokens).logits[0, -1, START + 3 :].argmax().item()
        tokens = torch.cat([tokens, torch.tensor([[START + 3 + word]])], 1)
        bases += "".join("ATCG"[word // 4**place % 4] for place in range(5, -1, -1))
    return bases


def make_alt(ref, size, letters):
    """An indel keeps its first base. Other edits share none at either end, so none is trimmed."""
    alt = "".join(letters.choices("ACGT", k=size))
    if (len(ref) == 1) != (size == 1):
        return ref[0] + alt[1:]
    return alt if alt[0] != ref[0] and alt[-1] != ref[-1] else make_alt(ref, size, letters)
