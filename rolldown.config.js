// Bundles the programs that Kachi starts. A cluster is nine processes or more, and each would otherwise find, read and
// parse hundreds of files, which was most of its start.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PROGRAMS = {
  kachi: 'cli/main.ts',
  actor: 'cli/actor-process.ts',
  'segment-worker': 'shard/index/segment-worker.ts',
  'watch-worker': 'alerts/watches/worker.ts',
  'pdf-process': 'common/document/pdf/process.ts',
  'pdf-worker': 'common/document/pdf/worker.ts',
};
/** These find native code or data beside their own files. */
const NATIVE_PACKAGES = ['rocksdb-native', 'fs-native-extensions', 'msgpackr', 'garu-ko', 'pdfjs-dist'];
const LAZY_PACKAGES = [
  '@modelcontextprotocol/server',
  'cheerio',
  'marked',
  'nodemailer',
  '@prometheus-io/client',
  'warcio',
];

/** Writes the licence of each library that is in a bundle beside it. */
const createLicencePlugin = (program) => ({
  name: 'licences',
  generateBundle() {
    const directories = [...this.getModuleIds()].flatMap(
      (id) => /^\/.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? [],
    );
    const notices = [...new Set(directories)].sort().map((directory) => {
      const read = (name) => readFileSync(join(directory, name), 'utf8');
      const { name, version, license } = JSON.parse(read('package.json'));
      const texts = readdirSync(directory).filter((file) => /^(licen[cs]e|notice)/i.test(file));
      return [`${name} ${version} (${license})`, ...texts.map(read)].join('\n\n');
    });
    this.emitFile({ type: 'asset', fileName: `${program}/LICENSES.txt`, source: notices.join('\n\n\n') });
  },
});

// Each is bundled by itself, so that all which it always needs is one file.
export default Object.entries(PROGRAMS).map(([program, path]) => ({
  input: { [program]: `actors/${path}` },
  platform: 'node',
  external: new RegExp(`^(${[...NATIVE_PACKAGES, ...LAZY_PACKAGES].join('|')})(/|$)`),
  plugins: [createLicencePlugin(program)],
  output: { dir: 'dist/bin', chunkFileNames: `${program}/[name].js`, comments: false },
}));
