import ignite.distributed as idist
import torch
from ignite.engine import create_supervised_trainer
from torch.utils.data import TensorDataset


def train(local_rank):
    model = idist.auto_model(torch.nn.Linear(4, 1))
    optimizer = idist.auto_optim(torch.optim.SGD(model.parameters(), lr=0.1))
    data = TensorDataset(torch.randn(64, 4), torch.randn(64, 1))
    trainer = create_supervised_trainer(model, optimizer, torch.nn.MSELoss())
    trainer.run(idist.auto_dataloader(data, batch_size=16))
    weights = sum(p.sum().item() for p in model.parameters())
    print(f"rank {idist.get_rank()} of {idist.get_world_size()}: weights {weights}")


with idist.Parallel(backend="gloo") as parallel:
    parallel.run(train)
