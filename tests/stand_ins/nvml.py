"""NVML, as the runner uses it."""

from types import SimpleNamespace


class SharedGpu:
    """NVML, for one GPU. `use` has each listed process's per cent."""

    class NVMLError(Exception):
        pass

    def __init__(self, *names):
        self.names = names  # of the GPUs that it lists; with none, runs stay on the CPU
        self.use, self.held_gb, self.tells_use, self.stamp = {}, 0.5, True, 0

    def nvmlDeviceGetCount(self):
        return len(self.names)

    def nvmlDeviceGetHandleByIndex(self, index):
        return index

    def nvmlDeviceGetName(self, index):
        return self.names[index]

    def nvmlDeviceGetUUID(self, index):
        return f"GPU-{index}"

    def nvmlDeviceGetHandleByUUID(self, uuid):
        return uuid

    def nvmlDeviceGetComputeRunningProcesses(self, _):
        return [SimpleNamespace(pid=pid) for pid in self.use]

    def nvmlDeviceGetUtilizationRates(self, _):
        return SimpleNamespace(gpu=sum(self.use.values()))

    def nvmlDeviceGetMemoryInfo(self, _):
        return SimpleNamespace(used=int(self.held_gb * 2**30))

    def nvmlDeviceGetProcessUtilization(self, _, since):
        if not self.tells_use or not any(self.use.values()):
            raise self.NVMLError
        self.stamp += 1
        long_ago = [SimpleNamespace(pid=pid, smUtil=50, timeStamp=1) for pid in self.use if since < 1]
        now = [SimpleNamespace(pid=pid, smUtil=use, timeStamp=self.stamp) for pid, use in self.use.items()]
        return long_ago + [sample for sample in now if sample.smUtil]
