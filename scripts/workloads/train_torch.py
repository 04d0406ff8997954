"""A small training loop with DataLoader workers."""

import torch

data = torch.utils.data.TensorDataset(torch.randn(16384, 256), torch.randint(10, (16384,)))
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    for inputs, labels in torch.utils.data.DataLoader(data, batch_size=128, num_workers=2):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()
