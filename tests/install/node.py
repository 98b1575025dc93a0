"""A real kubelet, kube-proxy and containerd in an emulated machine, and a control plane that they can join.

The caller must be in a network namespace of its own. The machine is joined to that alone, so it reaches nothing else.
There is no DNS.
"""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from tests.install.images import BASE, debian, output
from tests.support import eventually
from tests.support.control_plane import NEWEST, NODE, ControlPlane, binaries

HOST, HOST_6, GUEST, GUEST_6 = "192.0.2.1", "2001:db8::1", "192.0.2.2", "2001:db8::2"
PODS, PODS_6 = "198.51.100.0/24", "2001:db8:1::/64"
SERVICES, SERVICES_6 = "203.0.113.0/24", "2001:db8:2::/112"
API_PORT = 6443
VOLUMES = 4
PACKAGES = ["containerd", "containernetworking-plugins", "runc", "iptables", "conntrack", "iproute2"]
PACKAGES += ["linux-image-cloud-amd64", "kmod", "udev"]

START = f"""#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
mkdir -p /dev/shm /dev/pts $(seq -f /volumes/%g {VOLUMES})
mount -t devpts none /dev/pts
modprobe -a overlay virtio_net veth nf_conntrack
hostname node-1
ip link set lo up
ip link set eth0 up
ip address add {GUEST}/24 dev eth0
ip route add default via {HOST}
if [ -e /proc/net/if_inet6 ]; then
  ip address add {GUEST_6}/64 dev eth0 nodad
  ip route add default via {HOST_6}
  cp /network-dual.json /etc/cni/net.d/pods.conf
  addresses={GUEST},{GUEST_6}
else
  cp /network-ipv4.json /etc/cni/net.d/pods.conf
  addresses={GUEST}
fi
containerd >/containerd.log 2>&1 &
kube-proxy --kubeconfig /kubeconfig.json --cluster-cidr {PODS},{PODS_6} &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
exec kubelet --config /kubelet.json --kubeconfig /kubeconfig.json --node-ip $addresses
"""
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BASE}:latest"
cni.bin_dir = "/usr/lib/cni"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "runtimeRequestTimeout": "10m",
    # No image could be pulled again.
    "imageGCHighThresholdPercent": 100,
}
KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "lab",
    "clusters": [
        {"name": "lab", "cluster": {"server": f"https://{HOST}:{API_PORT}", "insecure-skip-tls-verify": True}}
    ],
    "users": [{"name": "lab", "user": {"token": f"token-{NODE}"}}],
    "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
}
# Unpacking takes seconds here, and would take minutes under emulation.
UNPACK = """
mount -t proc none /proc
mount -t tmpfs none /run
containerd >/dev/null 2>&1 &
for image in /images/*; do ctr --namespace k8s.io images import "$image"; done
kill $! && wait
"""


def pod_network(*subnets):
    routes = [{"dst": "::/0" if ":" in subnet else "0.0.0.0/0"} for subnet in subnets]
    ipam = {"type": "host-local", "ranges": [[{"subnet": subnet}] for subnet in subnets], "routes": routes}
    return {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": ipam}


def make_disk(builder, images, mirror):
    """The machine's disk, with these images on it."""
    root = debian(builder.folder / "node", PACKAGES, mirror)
    files = {
        "start": START,
        "etc/hosts": "127.0.0.1 localhost node-1\n",
        "etc/resolv.conf": "",
        "etc/containerd/config.toml": CONTAINERD,
        "kubelet.json": json.dumps(KUBELET),
        "kubeconfig.json": json.dumps(KUBECONFIG),
        "network-dual.json": json.dumps(pod_network(PODS, PODS_6)),
        "network-ipv4.json": json.dumps(pod_network(PODS)),
    }
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "start").chmod(0o755)
    for program in ("kubelet", "kube-proxy"):
        shutil.copy(binaries(NEWEST) / program, root / "usr/bin")
    shutil.rmtree(root / "var/lib/containerd", ignore_errors=True)
    for folder in ("images", "etc/cni/net.d"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for number, image in enumerate([f"{BASE}:latest", *images]):
        builder.save(image, root / f"images/{number}.tar")
    output("unshare", "--mount", "--net", "--pid", "--fork", "chroot", root, "sh", "-ec", UNPACK)
    shutil.rmtree(root / "images")
    (builder.folder / "disk.img").unlink(missing_ok=True)
    output("mke2fs", "-q", "-t", "ext4", "-d", root, builder.folder / "disk.img", "20G")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.kill()


def offered(port):
    """Lets pods reach a server that listens on loopback, at HOST."""
    listen = f"TCP-LISTEN:{port},bind={HOST},fork,reuseaddr,nodelay"
    return running("socat", listen, f"TCP:127.0.0.1:{port},nodelay", stderr=subprocess.DEVNULL)


class WholeControlPlane(ControlPlane):
    """With every controller, both address families, and tokens for pods."""

    def __init__(self):
        flags = [f"--advertise-address={HOST}", "--endpoint-reconciler-type=lease"]
        flags += [f"--service-cluster-ip-range={SERVICES},{SERVICES_6}", "--kubelet-preferred-address-types=InternalIP"]
        super().__init__(controllers="*", api_flags=flags)
        self.port = API_PORT

    @contextmanager
    def restarted_with(self, flags):
        usual, self.api_flags = self.api_flags, self.api_flags + flags
        self.restart_api_server()
        try:
            yield
        finally:
            self.api_flags = usual
            self.restart_api_server()

    def _spawn(self, name, *args):
        args = [arg for arg in args if arg != "--disable-admission-plugins=ServiceAccount"]
        if name == "kube-controller-manager":
            args += [f"--root-ca-file={self.dir}/certs/apiserver.crt", "--node-monitor-grace-period=10m"]
        super()._spawn(name, *args)


def _wire():
    for command in (
        "link set lo up",
        "tuntap add node mode tap",
        "link set node up",
        f"address add {HOST}/24 dev node",
        f"address add {HOST_6}/64 dev node nodad",
        *(f"route add {subnet} via {GUEST}" for subnet in (PODS, SERVICES)),
        *(f"route add {subnet} via {GUEST_6}" for subnet in (PODS_6, SERVICES_6)),
    ):
        output("ip", *command.split())


def _machine(folder, ipv6):
    kernel = f"root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 init=/start ipv6.disable={not ipv6:d}"
    return running(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "5G"),
        *("-display", "none", "-serial", f"file:{folder}/console.log", "-append", kernel),
        *("-kernel", next(folder.glob("node/boot/vmlinuz*")), "-initrd", next(folder.glob("node/boot/initrd*"))),
        *("-drive", f"file={folder}/disk.img,format=raw,if=virtio,snapshot=on"),
        *("-netdev", "tap,id=net,ifname=node,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net"),
        *("-device", "virtio-rng-pci"),
    )


def _add_storage(plane):
    """A default class, as nearly every cluster has, with a few volumes ready."""
    default = {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    storage_class = {"metadata": default, "provisioner": "kubernetes.io/no-provisioner"}
    plane.must("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1"]}]}
    for number in range(1, VOLUMES + 1):
        spec = {"storageClassName": "local", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
        spec |= {"local": {"path": f"/volumes/{number}"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
        plane.must("POST", "/api/v1/persistentvolumes", {"metadata": {"name": f"local-{number}"}, "spec": spec})


@contextmanager
def cluster(folder, ipv6):
    """The control plane, once its node is ready."""
    _wire()
    with ExitStack() as stack:
        plane = stack.enter_context(WholeControlPlane())
        plane.start_scheduler()
        stack.enter_context(offered(API_PORT))
        stack.enter_context(_machine(folder, ipv6))
        _add_storage(plane)
        eventually(lambda: " Ready " in plane.kubectl("get", "nodes"), timeout=600, pause=3)
        yield plane
