"""train.py TOKENS [RANKS]: the ranks learn the step between neighbouring tokens of a file."""

import sys

import rankwise


def train(local_rank: int, path: str) -> None:
    state = rankwise.ProcessState()
    dataset = rankwise.TokenDataset(path, seq_len=1, dtype="uint8")
    step = 0.0
    for tokens in rankwise.DataLoader(dataset, batch_size=1, shuffle=True, num_workers=1):
        errors = state.all_gather(step - float(tokens[0, 1] - tokens[0, 0]))
        step -= 0.5 * sum(errors) / state.world_size
    state.print(rankwise.__version__, state.world_size, "ranks learnt", f"{step:.3g}")


ranks = int(sys.argv[2]) if len(sys.argv) > 2 else None
rankwise.Parallel("gloo", nproc_per_node=ranks).run(train, sys.argv[1])
