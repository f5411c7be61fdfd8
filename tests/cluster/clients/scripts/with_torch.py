import torch
import torch.distributed as dist

dist.init_process_group("gloo")
weights = torch.randn(4)
dist.all_reduce(weights)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: weights {weights.sum().item()}")
dist.destroy_process_group()
