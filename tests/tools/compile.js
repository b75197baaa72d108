// Compiles our Solidity with solc.
//
//   node compile.js           rewrites the .hex file beside each contract under src/
//   node compile.js --check   fails if one is out of date
//
// Either way, the tests' own contracts are compiled into build/, which is not committed.
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import solc from "solc";

const root = join(import.meta.dirname, "../..");

// These run as the creation code of an eth_call. The others are put in place with anvil_setCode.
const RUN_AS_CREATION_CODE = ["BatchReader", "SignatureCheck"];

function compile(file) {
  const input = {
    language: "Solidity",
    sources: { [basename(file)]: { content: readFileSync(file, "utf8") } },
    settings: {
      // Old rules, so that the code runs on chains that lag behind Ethereum.
      evmVersion: "istanbul",
      optimizer: { enabled: true },
      metadata: { appendCBOR: false },
      outputSelection: { "*": { "*": ["evm.bytecode.object", "evm.deployedBytecode.object"] } },
    },
  };
  const output = JSON.parse(solc.compile(JSON.stringify(input)));
  const errors = (output.errors ?? []).filter((error) => error.severity === "error");
  if (errors.length > 0) throw new Error(errors.map((error) => error.formattedMessage).join("\n"));
  return Object.entries(output.contracts[basename(file)]).map(([name, { evm }]) => ({
    name,
    code: (RUN_AS_CREATION_CODE.includes(name) ? evm.bytecode : evm.deployedBytecode).object,
  }));
}

function sourcesIn(folder) {
  const names = readdirSync(join(root, folder), { recursive: true });
  return names.filter((name) => name.endsWith(".sol")).map((name) => join(root, folder, name));
}

for (const source of sourcesIn("src")) {
  const target = source.replace(/\.sol$/, ".hex");
  const { code } = compile(source).find(({ name }) => name === basename(source, ".sol"));
  if (!process.argv.includes("--check")) {
    writeFileSync(target, code);
  } else if (readFileSync(target, "utf8") !== code) {
    console.error(`${target} is out of date: run \`make generated\``);
    process.exitCode = 1;
  }
}

const build = join(import.meta.dirname, "build");
mkdirSync(build, { recursive: true });
for (const { name, code } of sourcesIn("tests/contracts").flatMap(compile)) {
  writeFileSync(join(build, `${name}.hex`), code);
}
