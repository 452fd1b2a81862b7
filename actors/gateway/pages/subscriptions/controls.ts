import { html, raw } from 'hono/html';
import type { Html } from '../../http/response.ts';
import { type Content, renderField, renderPostButton } from '../components.ts';
import type { View } from '../view.ts';

// Each control shows the value that was submitted, so that a form with an error keeps its input.

export function renderInput({ form }: View, name: string, label: string): Html {
  return renderField(label, html`<input name="${name}" value="${form[name]}" autocapitalize="none">`);
}

export function renderCheckbox({ form }: View, name: string, label: string): Html {
  return html`<label class="checkbox"><input type="checkbox" name="${name}"${form[name] && raw(' checked')}> ${label}</label>`;
}

export function renderSelect(name: string, label: string, options: [string, string][], selected: string): Html {
  const items = options.map(
    ([value, text]) => html`<option value="${value}"${value === selected && raw(' selected')}>${text}</option>`,
  );
  return renderField(label, html`<select name="${name}">${items}</select>`);
}

/** A "Remove" disclosure, which reveals the confirmation button that posts `fields`. */
export function renderRemoveButton(
  view: View,
  action: string,
  label: string,
  fields: Record<string, string>,
  warning?: Content,
): Html {
  return html`<details class="removal"><summary>${view.messages.layout.remove}</summary>${warning && html`<p class="small">${warning}</p>`}${renderPostButton(action, label, fields, 'danger')}</details>`;
}

export function parseEngines({ form }: View): string[] | undefined {
  return form.engines?.split(/[\s,]+/).filter(Boolean);
}
