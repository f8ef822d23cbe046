/** The buttons that the kernel writes, as plain HTML, into a finished cell's output. */

import { showErrorMessage } from '@jupyterlab/apputils';
import { Cell, ICellModel } from '@jupyterlab/cells';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { insert } from './cells';
import { editStep } from './edits';
import { loadMagic } from './load';
import { runCommand } from './page';

type Handler = (panel: NotebookPanel, cell: Cell, button: HTMLButtonElement) => unknown;

const origins = new WeakMap<ICellModel, ICellModel>();

/** The code goes below the agent's cell, after any that was taken from it before, and is not run. */
const insertStep: Handler = ({ content: notebook }, cell, button) => {
  const cells = notebook.model!.cells;
  let index = notebook.widgets.indexOf(cell) + 1;
  while (index < cells.length && origins.get(cells.get(index)) === cell.model) {
    index++;
  }
  insert(notebook, index, button.previousElementSibling?.textContent ?? '');
  origins.set(cells.get(index), cell.model);
  notebook.activeCellIndex = index;
};

/** The kernel's reply carries the new cells, as it does when the user runs the command. */
const turnIntoCode: Handler = async (panel, cell, button) => {
  const label = button.textContent;
  Object.assign(button, { disabled: true, textContent: 'Waiting for the kernel…' });
  try {
    await loadMagic(panel);
    if (!panel.sessionContext.session?.kernel) {
      throw new Error('This needs a kernel. Select one, and try again.');
    }
    const { content } = await runCommand(panel, 'code', cell.model.id).done;
    if (content.status !== 'ok') {
      throw new Error(content.status === 'error' ? content.evalue : 'A cell failed. Try again.');
    }
  } catch (error) {
    void showErrorMessage('The cell was not turned into code', error as Error);
  } finally {
    Object.assign(button, { disabled: false, textContent: label });
  }
};

const HANDLERS: Record<string, Handler> = {
  'ctx-insert': insertStep,
  'ctx-edit': editStep,
  'ctx-turn': turnIntoCode
};

export function hearButtons(tracker: INotebookTracker): void {
  document.addEventListener('click', event => {
    const button = (event.target as Element).closest?.('button');
    if (!button || !Object.hasOwn(HANDLERS, button.className)) {
      return;
    }
    const panel = tracker.find(({ node }) => node.contains(button));
    const cell = panel?.content.widgets.find(({ node }) => node.contains(button));
    if (panel && cell) {
      HANDLERS[button.className](panel, cell, button);
    }
  });
}
