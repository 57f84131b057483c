"""Buffers, pickled objects, matched probes and a window, through mpi4py."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size

for count in (0, 1, 5000, 300_000):
    received = array("q", bytes(8 * count))
    world.Sendrecv(array("q", range(rank, rank + count)), right, recvbuf=received, source=left)
    assert received == array("q", range(left, left + count))

request = world.isend({"from": rank, "text": "x" * 100_000}, right)
assert world.mprobe(left).recv() == {"from": left, "text": "x" * 100_000}
request.wait()

exposed = array("i", [0])
window = MPI.Win.Create(exposed, 4, comm=world)
window.Fence()
window.Accumulate(array("i", [rank + 1]), 0)
window.Fence()
assert rank != 0 or exposed[0] == size * (size + 1) // 2
window.Free()

if rank == 0:
    print(f"sent {5 * size} messages {size * 8 * 305_001} bytes, and 0 messages to self")
