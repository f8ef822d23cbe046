/** Putting the plain cells of `%agent code` in place of an agent cell. */

import { showErrorMessage } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';

type PlainCell = { cell_type: string; source: string; metadata: object };
type Change = { source: string; cell: string; was: string; cells: PlainCell[]; removed: string[] };

/**
 * Apply the change in a reply's payload, if it has one, as a single step for undo.
 * Only the page that made the request gets the reply, and only once.
 */
export function replaceWithCode(panel: NotebookPanel, payload: object[] = []): void {
  const change = (payload as Change[]).find(({ source }) => source === 'ctx_magic_code');
  const shared = panel.model?.sharedModel;
  if (!change || !shared) {
    return;
  }
  const place = (id: string): number => shared.cells.findIndex(cell => cell.getId() === id);
  if (shared.cells[place(change.cell)]?.getSource() !== change.was) {
    return void showErrorMessage('The cell was not turned into code', 'It has changed meanwhile.');
  }
  const cells = change.cells.map(cell => {
    const trust = cell.cell_type === 'code' ? { trusted: true } : {};
    return { ...cell, metadata: { ...cell.metadata, ...trust } };
  });
  const spent = change.removed.map(place).filter(index => index >= 0);
  const index = place(change.cell);
  const first = index - spent.filter(other => other < index).length;
  shared.transact(() => {
    [index, ...spent].sort((a, b) => b - a).forEach(other => shared.deleteCell(other));
    shared.insertCells(first, cells);
  });
  const notebook = panel.content;
  notebook.mode = 'command';
  notebook.activeCellIndex = first;
  notebook.activate();
}
