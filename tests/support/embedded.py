"""A scripted model that passes for an embedded one."""

from bethink.core.model import ModelInfo
from bethink.testing import ScriptedModel


class Embedded(ScriptedModel):
    """`constraints` has what each reply was held to. Without `native` it is a small model."""

    def __init__(self, script, native=True):
        super().__init__(script)
        self.native, self.constraints = native, []

    async def prepare(self):
        return ModelInfo(native=self.native, grammar=True)

    async def complete(self, prompt):
        self.constraints.append(prompt.constraint)
        return await super().complete(prompt)
