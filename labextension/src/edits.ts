/**
 * Editing a step of a finished cell. The edit goes to the kernel with the cell's next run.
 *
 * It waits until a run succeeds, since the user may first have to run another cell. It is kept in
 * memory only: code that a notebook's file carried unseen would run without approval.
 */

import { showErrorMessage } from '@jupyterlab/apputils';
import { Cell, ICellModel } from '@jupyterlab/cells';
import { INotebookModel, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { isAgentCell } from './cells';
import { button, element } from './elements';
import { loadMagic } from './load';

const MAX_ROWS = 20;

type Edit = { call: string; code: string; source: string };

const waiting = new WeakMap<ICellModel, Edit>();

const cellWith = (model: INotebookModel, id: string): ICellModel | undefined =>
  [...model.cells].find(cell => cell.id === id);

/** Return the cell's edit, unless the cell itself has been changed since. */
export function waitingEdit(model: INotebookModel, id: string): Edit | undefined {
  const cell = cellWith(model, id);
  const edit = cell && waiting.get(cell);
  return edit?.source === cell?.sharedModel.getSource() ? edit : undefined;
}

export function forgetEdit(model: INotebookModel, id: string, done?: Edit): void {
  if (done && done === waitingEdit(model, id)) {
    waiting.delete(cellWith(model, id)!);
  }
}

export function editStep(panel: NotebookPanel, cell: Cell, opener: HTMLButtonElement): void {
  if (!isAgentCell(cell.model)) {
    const advice = 'A step is edited in its %%agent cell. Run that again to see all its steps.';
    return void showErrorMessage('This step cannot be edited here', advice);
  }
  const shown = opener.parentElement!.querySelector('.ctx-code')!;
  const code = shown.textContent ?? '';
  const box = Object.assign(document.createElement('textarea'), {
    value: code,
    rows: Math.min(code.split('\n').length + 1, MAX_ROWS),
    spellcheck: false,
    ariaLabel: 'Code'
  });
  const run = async (): Promise<void> => {
    const source = cell.model.sharedModel.getSource();
    waiting.set(cell.model, { call: opener.value, code: box.value, source });
    await loadMagic(panel);
    await NotebookActions.runCells(panel.content, [cell], panel.sessionContext);
  };
  const buttons = [button('Run from here', run), button('Cancel', () => editor.remove())];
  const editor = element('div', 'ctx-step-editor', box, ...buttons);
  editor.dataset.lmSuppressShortcuts = 'true';
  editor.addEventListener('keydown', event => event.stopPropagation());
  shown.before(editor);
  box.focus();
}
