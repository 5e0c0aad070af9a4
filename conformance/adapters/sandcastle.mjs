// Gives one task to the copy of sandcastle whose command is on PATH.
import { execFileSync } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [branch, promptFile] = process.argv.slice(2);
const command = execFileSync("sh", ["-c", "command -v sandcastle"], { encoding: "utf8" }).trim();
const load = (name) => import(new URL(name, pathToFileURL(realpathSync(command))));
const { run, claudeCode } = await load("index.js");
const { noSandbox } = await load("sandboxes/no-sandbox.js");

await run({
  agent: claudeCode("claude-sonnet-4-5"),
  sandbox: noSandbox(),
  prompt: readFileSync(promptFile, "utf8"),
  branchStrategy: { type: "branch", branch },
});
