"""Agents on loopback that take rosters, with the test in the operator's place."""

from harness.launches import ask_coordinator, await_coordinator, free_master_port
from harness.waiting import wait_until


class Members:
    def __init__(self, launches, nodes, *arguments, elastic=False, variables=None, **options):
        """`variables` gives each member more of them, from its number."""
        self._more_variables = variables or (lambda _: {})
        self._launches, self._nodes = launches, nodes
        self._arguments, self._options = arguments, options
        self._variables = {}
        if elastic:
            self._arguments = (f"--first-nodes={nodes}", *arguments)
            self._variables = dict.fromkeys(("NNODES", "PET_NNODES"), "<rankwise-nodes>")
            self._variables["RANKWISE_WORLD_SIZES"] = ",".join(map(str, range(1, nodes + 1)))
        self.agents, self._ports = [], []
        for _ in range(nodes):
            self.add()

    def add(self):
        """Starts the next member. Those beyond the first have no node rank yet."""
        member = len(self.agents)
        port = self._launches.agent_port if member == 0 else free_master_port()
        while port in self._ports or (member > 0 and abs(port - self._launches.port) < 2):
            port = free_master_port()
        self._ports.append(port)
        variables = {"RANKWISE_MEMBER_PORT": port, "RANKWISE_MEMBER": member, **self._variables}
        variables |= self._more_variables(member)
        rank = member if member < self._nodes and not self._variables else "<rankwise-node-rank>"
        self.agents.append(
            self._launches.pod(rank, self._nodes, *self._arguments, env=variables, **self._options)
        )
        return member

    def hand_over(self, members, term, replaced=None, spares=(), coordinator=0, **more):
        """`replaced` maps node ranks to members. Returns the last one's report."""
        seats = [{"nodeRank": rank, "member": member} for rank, member in (replaced or {}).items()]
        roster = {"term": term, "replaced": seats, "spares": spares, "coordinator": coordinator}
        roster |= {"firstAttempt": 0, "restarts": 0, "operatorCharges": 0, **more}
        handover = {
            "roster": roster,
            "host": "127.0.0.1",
            "port": self._ports[coordinator],
            "silenceSeconds": 5,
        }

        ports = [self._ports[member] for member in members]
        return [await_coordinator(port, handover, purpose="roster") for port in ports][-1]

    def presence(self, member=0):
        return ask_coordinator(self._ports[member])["presence"]

    def await_spare(self, spare, **more):
        self.hand_over([0, spare], term=1, spares=[spare], **more)
        wait_until(lambda: self.presence().get("readySpares") == [spare])
