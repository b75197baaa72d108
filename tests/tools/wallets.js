// Solana, Sui and Tron wallets, as their own SDKs make them. Each comes from a seed, so one process
// can name an address and a later one can sign for it.
import { createECDH, createHash, createPrivateKey, sign } from "node:crypto";

const sha256 = (data) => createHash("sha256").update(data).digest();

async function suiKey(scheme, seed) {
  const module = await import(`@mysten/sui/keypairs/${scheme.toLowerCase()}`);
  return module[`${scheme}Keypair`].fromSecretKey(seed);
}

// The SDK's passkey signer, over a WebAuthn authenticator in software.
async function suiPasskey(seed) {
  const { PasskeyKeypair } = await import("@mysten/sui/keypairs/passkey");
  const pair = createECDH("prime256v1");
  pair.setPrivateKey(seed);
  const [d, x, y] = [seed, pair.getPublicKey().subarray(1, 33), pair.getPublicKey().subarray(33)].map((it) => it.toString("base64url"));
  const key = createPrivateKey({ format: "jwk", key: { kty: "EC", crv: "P-256", d, x, y } });
  return new PasskeyKeypair(pair.getPublicKey(null, "compressed"), {
    get(digest) {
      const client = { type: "webauthn.get", challenge: Buffer.from(digest).toString("base64url"), origin: "https://wallet.example" };
      const clientDataJSON = Buffer.from(JSON.stringify(client));
      const authenticatorData = Buffer.concat([sha256("wallet.example"), Buffer.from([5, 0, 0, 0, 0])]);
      const signature = sign("sha256", Buffer.concat([authenticatorData, sha256(clientDataJSON)]), key);
      return { response: { authenticatorData, clientDataJSON, signature } };
    },
  });
}

// Two of three must sign, and `signers` do.
async function suiMultisig(seed, signers) {
  const { MultiSigPublicKey } = await import("@mysten/sui/multisig");
  const keys = await Promise.all(["Ed25519", "Secp256k1", "Secp256r1"].map((scheme) => suiKey(scheme, seed)));
  const all = MultiSigPublicKey.fromPublicKeys({ threshold: 2, publicKeys: keys.map((key) => ({ publicKey: key.getPublicKey(), weight: 1 })) });
  return {
    toSuiAddress: () => all.toSuiAddress(),
    async signPersonalMessage(bytes) {
      const parts = await Promise.all(keys.slice(-signers).map((key) => key.signPersonalMessage(bytes)));
      return { signature: all.combinePartialSignatures(parts.map((part) => part.signature)) };
    },
  };
}

const sui = (make) => async (seed) => {
  const key = await make(seed);
  return { address: key.toSuiAddress(), sign: async (text) => (await key.signPersonalMessage(Buffer.from(text))).signature };
};

const kinds = {
  async solana(seed) {
    const { createKeyPairSignerFromPrivateKeyBytes, signBytes } = await import("@solana/kit");
    const { address, keyPair } = await createKeyPairSignerFromPrivateKeyBytes(seed);
    return { address, sign: async (text) => Buffer.from(await signBytes(keyPair.privateKey, Buffer.from(text))).toString("base64") };
  },
  async tron(seed) {
    const { TronWeb, Trx } = await import("tronweb");
    const key = seed.toString("hex");
    return { address: TronWeb.address.fromPrivateKey(key), sign: (text) => Trx.signMessageV2(text, key) };
  },
  "sui-ed25519": sui((seed) => suiKey("Ed25519", seed)),
  "sui-secp256k1": sui((seed) => suiKey("Secp256k1", seed)),
  "sui-secp256r1": sui((seed) => suiKey("Secp256r1", seed)),
  "sui-passkey": sui(suiPasskey),
  "sui-multisig": sui((seed) => suiMultisig(seed, 2)),
  "sui-multisig-short": sui((seed) => suiMultisig(seed, 1)),
};

export async function wallet({ kind, seed, message }) {
  const { address, sign } = await kinds[kind](sha256(seed));
  return { address, signature: message && (await sign(message)) };
}
