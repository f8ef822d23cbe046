/**
 * Editing a step of a finished cell. The edit goes to the kernel with the cell's next run.
 *
 * It waits until a run succeeds, since the user may first have to run another cell. The tab's
 * storage keeps it through a reload. It is never saved in the notebook, where unseen code from
 * someone else would run without approval.
 */

import { showErrorMessage } from '@jupyterlab/apputils';
import { Cell } from '@jupyterlab/cells';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { isAgentCell } from './cells';
import { button, element } from './elements';
import { loadMagic } from './load';

const MAX_ROWS = 20;

type Edit = { call: string; code: string; source: string };

const keyOf = (path: string, cell: string): string => `ctx-magic edit ${cell} of ${path}`;

/** Return the edit of a cell that is about to run. A change to the cell itself drops it. */
export function waitingEdit(panel: NotebookPanel, id: string): Edit | undefined {
  const key = keyOf(panel.context.path, id);
  const edit: Edit | null = JSON.parse(sessionStorage.getItem(key) ?? 'null');
  const cell = [...panel.model!.cells].find(cell => cell.id === id);
  if (edit && edit.source === cell?.sharedModel.getSource()) {
    return edit;
  }
  sessionStorage.removeItem(key);
}

export function forgetEdit(panel: NotebookPanel, id: string, done?: Edit): void {
  const key = keyOf(panel.context.path, id);
  if (sessionStorage.getItem(key) === JSON.stringify(done)) {
    sessionStorage.removeItem(key);
  }
}

export function keepEditsOnRename(panel: NotebookPanel): void {
  let former = panel.context.path;
  panel.context.pathChanged.connect((_, path) => {
    for (const { id } of panel.model?.cells ?? []) {
      const edit = sessionStorage.getItem(keyOf(former, id));
      if (edit) {
        sessionStorage.removeItem(keyOf(former, id));
        sessionStorage.setItem(keyOf(path, id), edit);
      }
    }
    former = path;
  });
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
    const edit: Edit = { call: opener.value, code: box.value, source };
    sessionStorage.setItem(keyOf(panel.context.path, cell.model.id), JSON.stringify(edit));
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
