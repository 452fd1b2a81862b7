import { hash } from 'node:crypto';
import { unescape as unescapePercents } from 'node:querystring';
import { getExtension, getMimeType } from 'hono/utils/mime';
import { isHtml } from '../../../common/document/references.ts';
import { getOrigin } from '../../../common/url/urls.ts';

/** Directory for the files of origins other than the main one, with a subdirectory per host. */
const OTHER_HOSTS_DIRECTORY = '_hosts';
const MAX_NAME_BYTES = 160;
const MAX_PATH_BYTES = 800;
/**
 * Matches characters that are special to some file system, shell or terminal: all but letters, digits and some
 * punctuation.
 */
const UNSAFE_CHARACTER = /[^\p{L}\p{M}\p{N}._+,=@()~ -]|^[. -]|[. ]$/gu;
const RESERVED_ON_WINDOWS = /^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))/i;
const EXTENSION = /\.[a-z\d]{1,8}$/i;
/**
 * Media types that a browser infers from the extension of a local file. It detects images and fonts by their content.
 */
const EXTENSION_DEPENDENT_TYPE = /^text\/|javascript|xml|pdf/;

/** Returns the type of the existing directory entry at `path`, or undefined if there is none. */
export type EntryTypeLookup = (path: string) => 'directory' | 'other' | undefined;

/** Allocates a unique path for each URL that is valid on all common file systems, including case-insensitive ones. */
export class PathAllocator {
  readonly #mainOrigin: string;
  readonly #getEntryType: EntryTypeLookup;
  /** Maps a lower-case path to a directory's path in its original case, or to null for a file. */
  readonly #allocatedPaths = new Map<string, string | null>();

  constructor(mainOrigin: string, getEntryType: EntryTypeLookup) {
    this.#mainOrigin = mainOrigin;
    this.#getEntryType = getEntryType;
  }

  /** Reserves a `path` that a previous run allocated, and its parent directories. */
  reservePath(path: string): void {
    const names = path.split('/');
    for (let length = 1; length < names.length; length++) {
      const directory = names.slice(0, length).join('/');
      this.#allocatedPaths.set(directory.toLowerCase(), directory);
    }
    this.#allocatedPaths.set(path.toLowerCase(), null);
  }

  /** Returns an unused, `/`-separated path relative to the mirror's directory. */
  allocatePath(url: string, mediaType: string): string {
    const { host, pathname, search } = new URL(url);
    const names = [
      ...(getOrigin(url) === this.#mainOrigin ? [] : [OTHER_HOSTS_DIRECTORY, host]),
      ...pathname.slice(1).split('/'),
    ];
    const fileName = unescapePercents(names.pop() as string) || 'index';
    let directory = '';
    for (const name of names) {
      if (Buffer.byteLength(directory) < MAX_PATH_BYTES - 2 * MAX_NAME_BYTES)
        directory = `${this.#allocateDirectory(directory, name)}/`;
    }
    const extension = chooseExtension(fileName, mediaType);
    const stem = sanitizeName(
      fileName.endsWith(extension) ? fileName.slice(0, fileName.length - extension.length) : fileName,
    );
    for (let attempt = search ? 1 : 0; ; attempt++) {
      const path = directory + stem + createSuffix(url, attempt) + extension;
      if (this.#allocatedPaths.has(path.toLowerCase()) || this.#getEntryType(path)) continue;
      this.#allocatedPaths.set(path.toLowerCase(), null);
      return path;
    }
  }

  #allocateDirectory(parent: string, name: string): string {
    for (let attempt = 0; ; attempt++) {
      const path = parent + sanitizeName(unescapePercents(name)) + createSuffix(name, attempt);
      const allocated = this.#allocatedPaths.get(path.toLowerCase());
      if (allocated) return allocated;
      if (allocated === null || this.#getEntryType(path) === 'other') continue;
      this.#allocatedPaths.set(path.toLowerCase(), path);
      return path;
    }
  }
}

export function hasMatchingExtension(path: string, mediaType: string): boolean {
  return path.endsWith(chooseExtension(path, mediaType));
}

function chooseExtension(name: string, mediaType: string): string {
  const urlExtension = EXTENSION.exec(name)?.[0] ?? '';
  if (isHtml(mediaType)) return /^\.html?$/i.test(urlExtension) ? urlExtension : '.html';
  const impliedType = getMimeType(name)?.split(';')[0];
  if (
    impliedType === mediaType ||
    (urlExtension && !isHtml(impliedType ?? '') && !EXTENSION_DEPENDENT_TYPE.test(mediaType))
  )
    return urlExtension;
  const defaultExtension = /javascript/.test(mediaType) ? 'js' : getExtension(mediaType);
  return defaultExtension ? `.${defaultExtension}` : urlExtension;
}

function sanitizeName(name: string): string {
  // A truncated UTF-8 sequence decodes to U+FFFD, which `UNSAFE_CHARACTER` matches.
  const truncated = Buffer.from(name.normalize()).toString('utf8', 0, MAX_NAME_BYTES);
  return truncated.replace(UNSAFE_CHARACTER, '_').replace(RESERVED_ON_WINDOWS, '_') || '_';
}

function createSuffix(source: string, attempt: number): string {
  return attempt === 0 ? '' : `-${hash('sha1', `${attempt} ${source}`, 'hex').slice(0, 8)}`;
}
