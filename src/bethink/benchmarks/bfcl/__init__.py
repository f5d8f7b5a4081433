"""The Berkeley Function Calling Leaderboard (Patil et al.): its one-turn Python categories."""

from bethink import SetupError
from bethink.benchmarks.bfcl.cases import read_cases
from bethink.benchmarks.bfcl.running import suite
from bethink.benchmarks.job import Job, Setup


def setup(job: Job) -> Setup:
    for flag in ("wikipedia", "web", "tools", "mcp", "critic", "grounding"):
        if flag in job.flags:
            raise SetupError(f"bfcl grades one reply, with each case's own tools: drop --{flag}")
    cases, agent = job.select(read_cases(job.data)), job.agent()
    return agent, suite(agent, cases)
