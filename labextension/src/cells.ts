/** Making agent cells, and highlighting their prose. */

import { CodeCell, ICellModel } from '@jupyterlab/cells';
import { Notebook, NotebookPanel } from '@jupyterlab/notebook';

import { loadMagic } from './load';

const MAGIC = '%%agent';
const LOAD = '%load_ext ctx_magic';
const MARKDOWN = 'text/x-ipythongfm';

const source = (cell: ICellModel): string => cell.sharedModel.getSource();
export const isAgentCell = (cell: ICellModel): boolean =>
  /^\s*%%agent(\s|$)/.test(source(cell));

export function insert(notebook: Notebook, index: number, text: string): void {
  const cell = { cell_type: 'code', source: text, metadata: { trusted: true } };
  notebook.model!.sharedModel.insertCell(index, cell);
}

/**
 * The active cell becomes an agent cell if it is an empty code cell; else one is added below.
 * A notebook's first one gets a cell above it that loads the magic. The kernel loads it at once.
 */
export async function makeAgentCell(panel: NotebookPanel): Promise<void> {
  const notebook = panel.content;
  const active = notebook.activeCell?.model;
  let index = notebook.activeCellIndex;
  if (active?.type === 'code' && !source(active).trim()) {
    active.sharedModel.setSource(`${MAGIC}\n`);
  } else {
    insert(notebook, ++index, `${MAGIC}\n`);
  }
  const loads = /^\s*%(re)?load_ext\s+ctx_magic\b/m;
  const others = [...notebook.model!.cells].filter((_, place) => place !== index);
  if (!others.some(cell => loads.test(source(cell)) || isAgentCell(cell))) {
    insert(notebook, index, LOAD);
    const loader = notebook.widgets[index++] as CodeCell;
    void loadMagic(panel).then(() => CodeCell.execute(loader, panel.sessionContext));
  } else {
    void loadMagic(panel);
  }
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  const cell = notebook.activeCell!;
  await cell.ready;
  await new Promise(requestAnimationFrame); // the palette first gives the focus back
  notebook.activeCellIndex = index;
  notebook.mode = 'edit';
  cell.editor?.focus();
  cell.editor?.setCursorPosition({ line: 1, column: 0 });
}

/** Keep each code cell's language in step with whether it is an agent cell. */
export function highlightProse(notebook: Notebook): void {
  const update = (cell: ICellModel): void => {
    if (isAgentCell(cell)) {
      cell.mimeType = MARKDOWN;
    } else if (cell.mimeType === MARKDOWN) {
      cell.mimeType = notebook.codeMimetype;
    }
  };
  const watched = new WeakSet<ICellModel>();
  const watch = (): void => {
    for (const cell of notebook.model?.cells ?? []) {
      if (cell.type === 'code' && !watched.has(cell)) {
        watched.add(cell);
        cell.contentChanged.connect(update);
        cell.mimeTypeChanged.connect(() => update(cell)); // a new kernel resets it
        update(cell);
      }
    }
  };
  notebook.model?.cells.changed.connect(watch);
  watch();
}
