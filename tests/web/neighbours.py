"""Two teams under one shared quota, with everything that could make an answer to one speak of the other."""

from tests.shared.tenant import OPENSHIFT, Tenant
from tests.support.objects import quota, within


def neighbours_log(folder, ours, theirs, kind=OPENSHIFT):
    """Each team has its own word in its objects and users. `THEIRS-late` joins at 70 s, and leaves for a while."""
    tenant = Tenant(kind, until=130)

    def add(at, namespace, name, **more):
        return tenant.add(at, namespace, name, user=f"{name}-maker", **more)

    own = {
        name: tenant.put(1, within(name, quota({"cpu": "9"}, f"{word}-q")))
        for name, word in (("a", "our"), ("b", "secret"))
    }
    add(2, "a", "our-0")
    gone = [add(2.1, "b", f"secret-{number}") for number in range(2)]
    tenant.report(3, a=1, b=2)
    # A race through both, and a refusal in each.
    add(10, "a", "our-1")
    add(10.001, "b", "secret-2")
    tenant.report(10.5, a=2, b=3)
    for name in own:
        tenant.refuse(11, name, used=5)
    # Their deletes are not released, and we are refused for it.
    for pod in gone:
        tenant.delete(25, pod)
    tenant.refuse(40, "a", used=5)
    tenant.report(50, b=1)
    for number in range(3):
        add(60, "c", f"secret-late-{number}")
    tenant.label(70, "c", tenant="red")
    tenant.report(70.5, c=3)
    # Their log loses a write, so that the total is incomplete because of them.
    tenant.request(90, "update", tenant.live["pods", "b", "secret-2"], 200, subresource="resize")
    add(95, "b", "secret-lost", lost=True)
    tenant.report(95.5, b=2)
    tenant.label(115, "c")
    tenant.label(120, "c", tenant="red")
    text = tenant.log(path := folder / "secret.log").read_text()
    for letter, name in (("a", ours), ("b", theirs), ("c", f"{theirs}-late")):
        text = text.replace(f'"{letter}"', f'"{name}"')
    path.write_text(text)
    return path
