import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { html, raw } from 'hono/html';
import { PACKAGE_ROOT } from '../../common/package.ts';
import type { Html } from '../http/response.ts';
import { sendResponse } from '../http/response.ts';
import { sendPage } from './layout.ts';
import { renderNavItem } from './search/results.ts';
import type { View } from './view.ts';

const DOCS_DIRECTORY = join(PACKAGE_ROOT, 'docs');

interface Chapter {
  path: string;
  title: string;
  source: string;
  rendered?: Html;
}

let chapters: Promise<Chapter[]> | undefined;

/** Serves a page or image from the package's `docs/`, or the README if `name` is empty. */
export async function showManualPage(view: View): Promise<Response> {
  const { context, messages } = view;
  const name = context.req.param('name') ?? '';
  if (name.endsWith('.png') && (await readdir(DOCS_DIRECTORY)).includes(name))
    return sendResponse(context, 'image/png', await readFile(join(DOCS_DIRECTORY, name)));
  chapters ??= readChapters();
  const allChapters = await chapters;
  const chapter = allChapters.find(({ path }) => path === `/manual/${name}`);
  if (!chapter) return context.notFound();
  chapter.rendered ??= raw(await renderMarkdown(chapter.source));
  const tableOfContents = allChapters.map(({ path, title }) => renderNavItem(path, title, path === chapter.path));
  return sendPage(
    view,
    { title: `${chapter.title} · ${messages.layout.manual}` },
    html`<div class="manual"><nav class="small" aria-label="${messages.layout.manual}"><ul class="nav-list" lang="en">${tableOfContents}</ul></nav>
<article lang="en">${chapter.rendered}</article></div>`,
  );
}

/** In the order that the README lists them. */
async function readChapters(): Promise<Chapter[]> {
  const readChapter = async (name: string, file: string): Promise<Chapter> => {
    const source = await readFile(file, 'utf8');
    return { path: `/manual/${name}`, title: /^# (.*)/m.exec(source)?.[1] ?? name, source };
  };
  const readme = await readChapter('', join(PACKAGE_ROOT, 'README.md'));
  const getReadmeOffset = (file: string): number => readme.source.lastIndexOf(`docs/${file}`);
  const files = (await readdir(DOCS_DIRECTORY))
    .filter((file) => file.endsWith('.md'))
    .sort((a, b) => getReadmeOffset(a) - getReadmeOffset(b));
  return [
    readme,
    ...(await Promise.all(files.map((file) => readChapter(file.replace(/\.md$/, ''), join(DOCS_DIRECTORY, file))))),
  ];
}

async function renderMarkdown(source: string): Promise<string> {
  const { Marked, Renderer } = await import('marked');
  const marked = new Marked({
    walkTokens(token) {
      if (token.type === 'link' || token.type === 'image') {
        token.href = token.href
          .replace(/^(?:\.\.\/)?README\.md/, '/manual/')
          .replace(/^(?:docs\/)?([\w-]+)(?:\.md|(\.png))/, '/manual/$1$2');
      }
    },
    renderer: {
      // Generates the same anchors as GitHub, so that links in the docs work on both.
      heading({ tokens, depth, text }) {
        const id = text
          .toLowerCase()
          .replace(/[^\p{L}\p{N} _-]/gu, '')
          .replaceAll(' ', '-');
        return `<h${depth} id="${id}">${this.parser.parseInline(tokens)}</h${depth}>\n`;
      },
      // A file of the repository, such as a source file, is not served here.
      link(token) {
        return /^(https?:|\/manual\/|#)/.test(token.href) ? false : this.parser.parseInline(token.tokens);
      },
      table(token) {
        return `<div class="table-scroll" tabindex="0">${Renderer.prototype.table.call(this, token)}</div>`;
      },
      code(token) {
        return Renderer.prototype.code.call(this, token).replace('<pre>', '<pre tabindex="0">');
      },
    },
  });
  return marked.parse(source);
}
