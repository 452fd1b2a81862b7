import {
  appendFileSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  writeFileSync,
} from 'node:fs';
import { join, posix } from 'node:path';
import { getErrorMessage, KachiError } from '../../../../protocol/errors.ts';
import { hasMatchingExtension, PathAllocator } from './path-allocator.ts';

/** One entry of the manifest. Its property names are stored on disk. */
export interface MirroredFile {
  url: string;
  path: string;
  etag?: string;
  lastModified?: string;
  /** For a style sheet: each referenced URL, with its path when the style sheet was written. */
  parts?: [url: string, path: string | null][];
  /** For a script: the speculative URLs, which it may load. */
  guesses?: string[];
}

/**
 * JSON Lines: a header with the site's name, then one `MirroredFile` per line. An entry is appended before its file is
 * created, so a crash leaves no untracked file.
 */
const MANIFEST_FILE = '.kachi-mirror';
const TEMP_FILE = '.kachi-partial';

/**
 * A mirror's output directory. It modifies and removes only files in its manifest, and never follows a symbolic link.
 */
export class MirrorDirectory {
  readonly counts = { written: 0, unchanged: 0, removed: 0 };
  readonly #root: string;
  readonly #site: string;
  readonly #previousFiles = new Map<string, MirroredFile>();
  readonly #currentFiles = new Map<string, MirroredFile>();
  readonly #previousPaths = new Set<string>();
  readonly #verifiedDirectories = new Set(['.']);
  #pathAllocator: PathAllocator | undefined;

  /** Reads the manifest of the previous run, if any. Nothing is written until `open`. */
  constructor(root: string, site: string) {
    this.#root = root;
    this.#site = site;
    const [header, ...files] = this.#readManifest();
    if (header && header.site !== site) {
      throw new KachiError(
        'bad_request',
        `${root} contains a mirror of ${header.site}. Give each site its own directory.`,
      );
    }
    for (const file of files as MirroredFile[]) {
      if (typeof file.path !== 'string' || !this.#isSafePath(file.path)) continue;
      this.#previousFiles.set(file.url, file);
      this.#previousPaths.add(file.path);
    }
  }

  /** Creates the directory. Files of `mainOrigin` are placed at its root. */
  open(mainOrigin: string): void {
    mkdirSync(this.#root, { recursive: true });
    this.#saveManifest(this.#previousFiles.values());
    this.#pathAllocator = new PathAllocator(mainOrigin, (path) => {
      const stats = this.#stat(path);
      return stats && (stats.isDirectory() ? 'directory' : 'other');
    });
    for (const path of this.#previousPaths) this.#pathAllocator.reservePath(path);
  }

  /** Returns the previous run's entry for `url`, if its file still exists. */
  findPreviousFile(url: string): MirroredFile | undefined {
    const file = this.#previousFiles.get(url);
    return file && this.#stat(file.path)?.isFile() ? file : undefined;
  }

  /** Retains `file` from the previous run unchanged. */
  keepFile(file: MirroredFile): void {
    this.#currentFiles.set(file.url, file);
    this.counts.unchanged++;
  }

  /** Assigns a path to `url`. The previous run's path is reused if its extension matches `mediaType`. */
  assignPath(url: string, mediaType?: string): MirroredFile {
    const previousPath = this.#previousFiles.get(url)?.path;
    const isReusable =
      previousPath !== undefined &&
      (!mediaType || hasMatchingExtension(previousPath, mediaType)) &&
      !this.#stat(previousPath)?.isDirectory();
    const file = {
      url,
      path: isReusable
        ? previousPath
        : (this.#pathAllocator as PathAllocator).allocatePath(url, mediaType ?? 'text/html'),
    };
    if (!isReusable) appendFileSync(join(this.#root, MANIFEST_FILE), `${JSON.stringify(file)}\n`);
    this.#currentFiles.set(url, file);
    return file;
  }

  writeFile({ path }: MirroredFile, content: Uint8Array): void {
    const stats = this.#stat(path);
    if (stats?.isFile() && stats.size === content.length && readFileSync(join(this.#root, path)).equals(content)) {
      this.counts.unchanged++;
      return;
    }
    if (!stats) mkdirSync(join(this.#root, posix.dirname(path)), { recursive: true });
    this.#writeAtomically(path, content);
    this.counts.written++;
  }

  /** Removes the previous run's files that this run did not use, and rewrites the manifest. */
  close(): void {
    const usedPaths = new Set([...this.#currentFiles.values()].map(({ path }) => path));
    for (const path of this.#previousPaths) {
      if (usedPaths.has(path) || this.#stat(path)?.isDirectory() !== false) continue;
      rmSync(join(this.#root, path));
      this.counts.removed++;
      this.#removeEmptyDirectories(posix.dirname(path));
    }
    this.#saveManifest(this.#currentFiles.values());
  }

  #readManifest(): { site?: string }[] {
    try {
      if (!this.#stat(MANIFEST_FILE)) return [];
      // Drop the last line, which is empty or was truncated by a crash.
      const lines = readFileSync(join(this.#root, MANIFEST_FILE), 'utf8').split('\n').slice(0, -1);
      return lines.map((line) => JSON.parse(line));
    } catch (error) {
      throw new KachiError('bad_request', `Cannot use ${this.#root} for a mirror: ${getErrorMessage(error)}`);
    }
  }

  #saveManifest(files: Iterable<MirroredFile>): void {
    this.#writeAtomically(
      MANIFEST_FILE,
      [{ site: this.#site }, ...files].map((line) => `${JSON.stringify(line)}\n`).join(''),
    );
  }

  /** Writes by renaming, which is atomic and replaces a symbolic link instead of following it. */
  #writeAtomically(path: string, content: Uint8Array | string): void {
    const tempPath = join(this.#root, TEMP_FILE);
    if (this.#stat(TEMP_FILE)) rmSync(tempPath);
    writeFileSync(tempPath, content, { flag: 'wx' });
    renameSync(tempPath, join(this.#root, path));
  }

  /** Whether the manifest's `path` is inside the root, and none of its ancestors is a symbolic link or a file. */
  #isSafePath(path: string): boolean {
    if (path.split('/').some((name) => name === '' || name.startsWith('.') || name.includes('\\'))) return false;
    const parent = posix.dirname(path);
    if (this.#verifiedDirectories.has(parent)) return true;
    if (!this.#isSafePath(parent) || this.#stat(parent)?.isDirectory() === false) return false;
    this.#verifiedDirectories.add(parent);
    return true;
  }

  #removeEmptyDirectories(deepest: string): void {
    try {
      for (let directory = deepest; directory !== '.'; directory = posix.dirname(directory))
        rmdirSync(join(this.#root, directory));
    } catch {
      // The directory is not empty.
    }
  }

  #stat(path: string): Stats | undefined {
    return lstatSync(join(this.#root, path), { throwIfNoEntry: false });
  }
}
