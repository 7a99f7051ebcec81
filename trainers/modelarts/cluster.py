"""The nodes and devices that ModelArts gave a job, and the launcher that puts a worker on each device."""

import os
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

from trainers.config.run import RunConfig
from trainers.config.settings import Settings, setting
from trainers.utils.errors import InputError
from trainers.utils.machine import launcher, started_per_npu

_PORT = 6666  # the one that the platform names in --init_method
_VARIABLES = {"rank": "VC_TASK_INDEX", "world_size": "MA_NUM_HOSTS", "num_gpus": "MA_NUM_GPUS"}


@dataclass(frozen=True, kw_only=True)
class Cluster(Settings):
    """The flags that ModelArts adds to a command. If one is missing, its environment variable is read."""

    init_method: str | None = setting(None, "added by ModelArts: tcp://HOST:PORT of the first node")
    rank: int | None = setting(None, "added by ModelArts: this node's number", at_least=0)
    world_size: int | None = setting(None, "added by ModelArts: the number of nodes", at_least=1)
    num_gpus: int | None = setting(None, "added by ModelArts: the GPUs or NPUs in each node", at_least=0)

    def launch_command(self, config: RunConfig) -> list[str] | None:
        """Return the launcher's command that goes before `-m MODULE`, or None if this process should train."""
        if config.dry_run or launcher() or started_per_npu():
            return None
        known = self.with_defaults(**{name: os.environ.get(variable) or None for name, variable in _VARIABLES.items()})
        nodes, node = known.world_size or 1, known.rank or 0
        devices = 1 if config.device == "cpu" or config.gpu_ids else known.num_gpus or 1
        if nodes * devices == 1:
            return None
        if node >= nodes:
            raise InputError(f"--rank must be below --world_size, which is {nodes}, not {node}.")
        host, port = self._first_node() if nodes > 1 else ("127.0.0.1", _PORT)
        meeting = [f"--node_rank={node}", f"--master_addr={host}", f"--master_port={port}"]
        if config.backend == "mindspore" or config.device == "ascend":
            sizes = [f"--worker_num={nodes * devices}", f"--local_worker_num={devices}"]
            return [sys.executable, "-m", "mindspore.parallel.cluster.run", *sizes, *meeting, "--join=True", "python"]
        if config.backend == "torch" or config.device == "cuda" or self.init_method:
            sizes = [f"--nnodes={nodes}", f"--nproc_per_node={devices}"]
            return [sys.executable, "-m", "torch.distributed.run", *sizes, *meeting]
        raise InputError(
            f"This job has {nodes} node(s) with {devices} device(s) each, and each framework has its own launcher. "
            "Give --backend torch or --backend mindspore."
        )

    def _first_node(self) -> tuple[str, int]:
        first = os.environ.get("VC_WORKER_HOSTS", "").partition(",")[0]
        try:
            address = urlsplit(self.init_method or f"tcp://{first}")
            if address.scheme == "tcp" and address.hostname:
                return address.hostname, address.port or _PORT
        except ValueError:
            pass
        raise InputError(f"Several nodes need --init_method tcp://HOST:PORT to meet at, not {self.init_method!r}.")
