"""A certificate authority as older clusters have them: with none of the extensions that strict X.509 asks for."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

SERVER_NAME = "old.cluster.test"


class Authority:
    def __init__(self, folder):
        self.folder, self.file, self._key = folder, folder / "authority.crt", ec.generate_private_key(ec.SECP256R1())
        self.file.write_bytes(self._sign("authority", self._key, x509.BasicConstraints(ca=True, path_length=None)))

    def issue(self, name):
        """The files of a certificate and its key, for a server or a user of this name."""
        key, files = ec.generate_private_key(ec.SECP256R1()), (self.folder / f"{name}.crt", self.folder / f"{name}.key")
        files[0].write_bytes(self._sign(name, key, x509.SubjectAlternativeName([x509.DNSName(name)])))
        files[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return files

    def api_flags(self):
        """The API server accepts its users, and shows its certificate to a client that asks for SERVER_NAME."""
        return [f"--client-ca-file={self.file}", "--tls-sni-cert-key={},{}".format(*self.issue(SERVER_NAME))]

    def _sign(self, name, key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={one}") for one in ("authority", name))
        since, until = (datetime.now(UTC) + timedelta(days) for days in (-1, 1))
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), since, until)
        return builder.add_extension(extension, False).sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
