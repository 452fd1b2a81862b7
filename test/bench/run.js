// Runs one benchmark by the name of its file: npm run bench -- NAME ARGUMENT...
import { globSync } from 'node:fs';
import { basename } from 'node:path';

const paths = globSync('{cluster,crawl,metasearch,search}/*.js', { cwd: import.meta.dirname });
const pathsByName = new Map(paths.map((path) => [basename(path, '.js'), path]));
const [name] = process.argv.splice(2, 1);
if (pathsByName.has(name)) await import(`./${pathsByName.get(name)}`);
else {
  console.error(`Usage: npm run bench -- NAME ARGUMENT...\nBenchmarks: ${[...pathsByName.keys()].sort().join(', ')}`);
  process.exitCode = 2;
}
