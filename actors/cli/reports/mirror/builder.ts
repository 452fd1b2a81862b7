import { posix } from 'node:path';
import type { KachiClient } from '../../../../protocol/client.ts';
import type { StoredPage } from '../../../../protocol/messages/reports.ts';
import type { CheckedUrl } from '../../../../protocol/messages/url-check.ts';
import { MIB } from '../../../../protocol/units.ts';
import { Semaphore } from '../../../common/async/concurrency.ts';
import { getMediaType } from '../../../common/document/parser.ts';
import { isHtml, type Reference, readReferences, type WebResource } from '../../../common/document/references.ts';
import { isGone, MAX_BODY_BYTES } from '../../../common/http/fetcher.ts';
import { resolveStoredRedirects } from '../../../common/stored-site.ts';
import { resolveLink } from '../../../common/url/links.ts';
import type { SiteScope } from '../../../common/url/site-scope.ts';
import { getOrigin } from '../../../common/url/urls.ts';
import { readStoredPages } from '../site.ts';
import type { MirrorDirectory, MirroredFile } from './directory.ts';

const MAX_URLS_PER_SCRIPT = 32;
const MAX_DIRECTORIES = 3;
/** Matches only relative paths: scripts are not rewritten, so an absolute URL would not resolve to a mirrored file. */
const FILE_LITERAL = /(?<=["'`])[\w.][\w./-]{0,200}\.(?:js|css|png|gif|jpe?g|svg|webp|woff2?)(?=["'`])/gi;
const DIRECTORY_LITERAL = /(?<=["'`])\w[\w./-]{0,200}\/(?=["'`])/g;

/**
 * Returns the URLs that `script` may load: each file name in a string literal, alone and under each directory in one.
 */
export function extractScriptUrls(script: string, base: string): string[] {
  const files = [...new Set(script.match(FILE_LITERAL))];
  if (files.length === 0) return [];
  const directories = [...new Set(script.match(DIRECTORY_LITERAL))].slice(0, MAX_DIRECTORIES);
  return files
    .flatMap((file) => ['', ...directories].map((directory) => directory + file))
    .slice(0, MAX_URLS_PER_SCRIPT)
    .flatMap((path) => resolveLink(path, base) ?? []);
}

export interface MirrorOptions {
  /** Whether to copy subresources from other sites. */
  outside: boolean;
  encoding?: string;
  onProgress(): void;
}

const FETCH_CONCURRENCY = 16;
/** Accept any type, since some image hosts return an HTML page if the request prefers HTML. */
const FILE_HEADERS = { accept: '*/*' };
/** Limits the requests wasted on URLs that were extracted from scripts but do not exist. */
const MAX_FAILED_SPECULATIVE_FETCHES = 100;
/** Matches a file extension that marks a URL as a download, for links that the crawl did not fetch. */
const DOWNLOAD_EXTENSION = /\.(?!(?:[sx]?html?|php\d?|aspx?|jsp|cgi|do|pl)$)[a-z][a-z\d]{0,4}$/i;

/** Writes or updates a mirror once: copies the stored pages, fetches their subresources and rewrites the references. */
export class MirrorBuilder {
  pageCount = 0;
  readonly missing: { url: string; reason: string }[] = [];
  readonly #client: KachiClient;
  readonly #site: SiteScope;
  readonly #directory: MirrorDirectory;
  readonly #options: MirrorOptions;
  readonly #visited = new Map<string, StoredPage>();
  /** The file of each URL, added as soon as its path is assigned. */
  readonly #files = new Map<string, MirroredFile>();
  readonly #fetches = new Map<string, Promise<void>>();
  readonly #fetchSemaphore = new Semaphore(FETCH_CONCURRENCY);
  /** Style sheet writes, deferred until their paths are assigned, since `@import` rules can form a cycle. */
  readonly #deferredTasks: (() => Promise<void>)[] = [];
  /** URLs that scripts may load. They are fetched after all referenced resources. */
  readonly #speculativeUrls = new Set<string>();

  constructor(client: KachiClient, site: SiteScope, directory: MirrorDirectory, options: MirrorOptions) {
    this.#client = client;
    this.#site = site;
    this.#directory = directory;
    this.#options = options;
  }

  /** Returns the path of the start page, relative to the mirror's directory. */
  async run(): Promise<string> {
    for await (const pages of readStoredPages(this.#client, this.#site, { withBodies: false })) {
      for (const page of pages) this.#visited.set(page.url, page);
    }
    const stored = [...this.#visited.values()].filter(({ isStored }) => isStored);
    if (stored.length === 0) throw this.#site.createNotStoredError();
    const [mainOrigin, mainOriginPages] = [...Map.groupBy(stored, ({ url }) => getOrigin(url))].reduce(
      (largest, group) => (group[1].length > largest[1].length ? group : largest),
    );
    this.#directory.open(mainOrigin);
    for (const { url, mediaType } of stored) this.#files.set(url, this.#directory.assignPath(url, mediaType));

    for await (const pages of readStoredPages(this.#client, this.#site, { withBodies: true })) {
      await Promise.all(pages.map((page) => this.#writePage(page)));
    }
    await this.#finishStyleSheets();
    await this.#fetchSpeculativeUrls();
    this.#directory.close();
    const shortestUrlPage = mainOriginPages.reduce((best, page) => (page.url.length < best.url.length ? page : best));
    return (
      this.#findFile(this.#site.url) ??
      this.#findFile(`${mainOrigin}/`) ??
      this.#findFile(`${mainOrigin}/index.html`) ??
      (this.#findFile(shortestUrlPage.url) as MirroredFile)
    ).path;
  }

  async #finishStyleSheets(): Promise<void> {
    while (this.#deferredTasks.length > 0) await Promise.all(this.#deferredTasks.splice(0).map((task) => task()));
  }

  async #fetchSpeculativeUrls(): Promise<void> {
    const missingCount = this.missing.length;
    for (const url of this.#speculativeUrls) {
      const shouldFetch =
        this.missing.length - missingCount < MAX_FAILED_SPECULATIVE_FETCHES || this.#directory.findPreviousFile(url);
      if (shouldFetch && this.#site.covers(url)) await this.#fetchIfNeeded({ url, role: 'subresource' });
    }
    await this.#finishStyleSheets();
    // Failed speculative fetches are not reported as missing files.
    this.missing.length = missingCount;
  }

  #addSpeculativeUrls(urls: string[] = []): void {
    for (const url of urls) this.#speculativeUrls.add(url);
  }

  async #writePage({ url, headers, body }: StoredPage): Promise<void> {
    const file = this.#files.get(url);
    if (!file || !headers || !body) return;
    await this.#writeContent(file, { url, headers, body });
    this.pageCount++;
  }

  /**
   * Fetches the resources that `content` references, and writes it with references to the copies. Returns its
   * references.
   */
  async #writeContent(file: MirroredFile, content: WebResource): Promise<Reference[]> {
    const references = readReferences(content, this.#options.encoding);
    await Promise.all(references?.targets.flatMap((target) => this.#fetchIfNeeded(target) ?? []) ?? []);
    this.#addSpeculativeUrls(references?.scripts.flatMap((script) => extractScriptUrls(script, content.url)));
    const links = new Map<string, string>();
    const rewritten = references?.rewrite(({ url, fragment }) => {
      if (!links.has(url)) links.set(url, this.#createLink(url, file));
      return fragment ? `${links.get(url)}#${fragment}` : links.get(url) || '#';
    });
    this.#directory.writeFile(file, rewritten ?? content.body);
    this.#options.onProgress();
    return references?.targets ?? [];
  }

  /** Returns the relative link from the file `from` to the copy of `url`, or `url` itself if it has no copy. */
  #createLink(url: string, from: MirroredFile): string {
    const file = this.#findFile(url);
    if (!file) return url;
    if (file === from) return '';
    const path = posix.relative(posix.dirname(`/${from.path}`), `/${file.path}`);
    return encodeURI(path).replaceAll(',', '%2C');
  }

  #findFile(url: string): MirroredFile | undefined {
    return this.#files.get(resolveStoredRedirects(url, this.#visited) ?? url);
  }

  #fetchIfNeeded({ url: referencedUrl, role }: Pick<Reference, 'url' | 'role'>): Promise<void> | undefined {
    const url = resolveStoredRedirects(referencedUrl, this.#visited);
    if (url === undefined || this.#files.has(url)) return undefined;
    if (
      this.#site.covers(url) ? role === 'link' && !this.#isDownload(url) : role === 'link' || !this.#options.outside
    ) {
      return undefined;
    }
    if (!this.#fetches.has(url))
      this.#fetches.set(
        url,
        this.#fetchSemaphore.run(() => this.#fetchFile(url, this.#directory.findPreviousFile(url))),
      );
    return this.#fetches.get(url);
  }

  #isDownload(url: string): boolean {
    const known = this.#visited.get(url);
    return known
      ? known.status < 300 && !isHtml(known.mediaType ?? '')
      : DOWNLOAD_EXTENSION.test(url.split('?')[0].slice(getOrigin(url).length));
  }

  async #fetchFile(url: string, previousFile?: MirroredFile): Promise<void> {
    const headers: Record<string, string> = { ...FILE_HEADERS };
    if (previousFile?.etag) headers['if-none-match'] = previousFile.etag;
    if (previousFile?.lastModified) headers['if-modified-since'] = previousFile.lastModified;
    const response = await this.#client.checkUrl({ url, headers });
    const failureReason = getFailureReason(response);
    if (!failureReason) return this.#addFile(url, response);
    const isPermanentFailure = isGone(response.status) || response.failure?.kind === 'robots';
    // Keep the previous copy through a temporary failure.
    if (previousFile && !isPermanentFailure) this.#keepFile(previousFile);
    else this.missing.push({ url, reason: failureReason });
  }

  async #addFile(url: string, response: CheckedUrl): Promise<void> {
    const mediaType = getMediaType(response);
    // Skip HTML: it is a page that the crawl excluded or an error page, and following its links might never terminate.
    if (response.headers['content-type'] && isHtml(mediaType)) return;
    const file = this.#directory.assignPath(url, response.headers['content-type'] ? mediaType : '');
    this.#files.set(url, file);
    const { etag, 'last-modified': lastModified } = response.headers;
    // A line feed joins the values of a repeated header, and is invalid in a conditional request.
    if (!`${etag}${lastModified}`.includes('\n')) Object.assign(file, { etag, lastModified });
    if (mediaType.includes('javascript'))
      file.guesses = extractScriptUrls(Buffer.from(response.body).toString('latin1'), url);
    this.#addSpeculativeUrls(file.guesses);
    if (mediaType === 'text/css') this.#deferredTasks.push(() => this.#writeStyleSheet(file, response));
    else this.#directory.writeFile(file, response.body);
    this.#options.onProgress();
  }

  async #writeStyleSheet(file: MirroredFile, content: WebResource): Promise<void> {
    const urls = new Set((await this.#writeContent(file, content)).map(({ url }) => url));
    file.parts = [...urls].map((url) => [url, this.#findFile(url)?.path ?? null]);
  }

  #keepFile(file: MirroredFile): void {
    this.#directory.keepFile(file);
    this.#addSpeculativeUrls(file.guesses);
    this.#files.set(file.url, file);
    this.#deferredTasks.push(async () => {
      const { parts = [] } = file;
      await Promise.all(parts.map(([url]) => this.#fetchIfNeeded({ url, role: 'subresource' })));
      if (parts.every(([url, path]) => (this.#findFile(url)?.path ?? null) === path)) return;
      // A referenced file was added, removed or moved, so refetch the original style sheet and rewrite its references.
      const response = await this.#fetchSemaphore.run(() =>
        this.#client.checkUrl({ url: file.url, headers: FILE_HEADERS }),
      );
      if (!getFailureReason(response)) await this.#writeStyleSheet(file, response);
    });
  }
}

function getFailureReason({ status, failure, isCut }: CheckedUrl): string | undefined {
  if (isCut) return `It is larger than ${MAX_BODY_BYTES / MIB} MB`;
  return failure?.message ?? (status === 200 ? undefined : `HTTP ${status}`);
}
