/**
 * The agent's proposals for cells, as diffs with buttons.
 *
 * Only a click changes a cell, and only through the notebook's model. Whether a proposal can be
 * applied is read off the cells each time, so a replay, a reload or a copy cannot apply it twice.
 */

import { ICellModel } from '@jupyterlab/cells';
import { INotebookModel, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import { button, element } from './elements';

const MIME = 'application/vnd.ctx-magic.proposals+json';
const DECISIONS = 'ctx_magic_proposals'; // the key in the notebook's metadata
const CONTEXT = 3; // unchanged lines that are shown around a change

/** Each of the lines starts with a minus, a plus or a space. */
type Proposal = {
  id: string;
  cell: string;
  kind: string;
  title: string;
  is_new: boolean;
  lines: string[];
};
type Decision = 'accepted' | 'rejected';

const STATES = {
  open: '',
  changed: 'Accepted. To take it back, press Ctrl-Z in that cell.',
  added: 'Accepted. To take it back, delete that cell.',
  altered: 'Accepted, and you have changed the cell since.',
  rejected: 'Rejected.',
  outdated: 'Not applied: the cell has changed since the agent read it. --fresh asks anew.'
};
type State = keyof typeof STATES;

export function decisionsIn(model: INotebookModel): Record<string, Decision> {
  return model.getMetadata(DECISIONS) ?? {};
}

function textWithout(sign: string, { lines }: Proposal): string {
  return lines
    .filter(line => !line.startsWith(sign))
    .map(line => line.slice(1))
    .join('\n');
}

const before = (proposal: Proposal): string => textWithout('+', proposal);
const after = (proposal: Proposal): string => textWithout('-', proposal);

/** Control characters are spelled out, since they could hide a part of the code. */
function diff({ lines }: Proposal): HTMLElement {
  const isNearChange = (index: number): boolean =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(line => line[0] !== ' ');
  const rows = lines.flatMap((line, index) => {
    if (!isNearChange(index)) {
      return index === 0 || isNearChange(index - 1) ? [element('div', '', '  …')] : [];
    }
    const text = line.slice(1).replace(/(?!\t)\p{C}/gu, c => `\\u{${c.codePointAt(0)!.toString(16)}}`);
    const kind = { '+': 'ctx-plus', '-': 'ctx-minus' }[line[0]] ?? '';
    return [element('div', kind, `${line[0]} ${text}`)];
  });
  return element('pre', '', ...rows);
}

class Proposals extends Widget implements IRenderMime.IRenderer {
  private proposals: Proposal[] = [];
  private drawn = '';
  private model: INotebookModel;

  constructor(private panel: NotebookPanel) {
    super();
    this.addClass('ctx-proposals');
    this.model = panel.model!;
    this.model.contentChanged.connect(this.update, this);
  }

  async renderModel(output: IRenderMime.IMimeModel): Promise<void> {
    this.proposals = (output.data[MIME] as { proposals: Proposal[] }).proposals;
    this.drawn = '';
    this.onUpdateRequest();
  }

  protected onUpdateRequest(): void {
    const states = this.proposals.map(proposal => this.stateOf(proposal));
    if (states.join() === this.drawn) {
      return;
    }
    this.drawn = states.join();
    const parts = this.proposals.map((proposal, index) => {
      const state = states[index];
      const footer = state === 'open' ? this.choices([proposal], '') : STATES[state];
      const title = element('b', '', proposal.title);
      return element('div', 'ctx-proposal', title, diff(proposal), element('div', '', footer));
    });
    const open = this.proposals.filter((_, index) => states[index] === 'open');
    this.node.replaceChildren(...parts, ...(open.length > 1 ? [this.choices(open, ' all')] : []));
  }

  private choices(proposals: Proposal[], all: string): HTMLElement {
    const canRun = proposals.some(proposal => proposal.kind === 'code');
    return element(
      'div',
      '',
      button(`Accept${all}`, () => this.accept(proposals)),
      canRun ? button(`Accept${all} and run`, () => this.run(this.accept(proposals))) : '',
      button(`Reject${all}`, () => this.decide(proposals, 'rejected'))
    );
  }

  /** A cell that was given no id, or has a new one, is found as the only one with either text. */
  private cellOf(proposal: Proposal): ICellModel | undefined {
    const cells = [...this.model.cells];
    const found = cells.find(cell => cell.id === (proposal.is_new ? proposal.id : proposal.cell));
    if (found || proposal.is_new) {
      return found;
    }
    const texts = [before(proposal), after(proposal)];
    const alike = cells.filter(cell => texts.includes(cell.sharedModel.getSource()));
    return alike.length === 1 ? alike[0] : undefined;
  }

  private stateOf(proposal: Proposal): State {
    const source = this.cellOf(proposal)?.sharedModel.getSource();
    const decision = decisionsIn(this.model)[proposal.id];
    if (source === after(proposal)) {
      return proposal.is_new ? 'added' : 'changed';
    }
    if (decision === 'rejected') {
      return 'rejected';
    }
    if (source === (proposal.is_new ? undefined : before(proposal))) {
      return 'open';
    }
    return decision ? 'altered' : 'outdated';
  }

  /** Apply the open ones, and return their cells. The last that changed gets the focus. */
  private accept(proposals: Proposal[]): ICellModel[] {
    const open = proposals.filter(proposal => this.stateOf(proposal) === 'open');
    const cells = open.map(proposal => {
      if (proposal.is_new) {
        const metadata = proposal.kind === 'code' ? { trusted: true } : {};
        const cell = { id: proposal.id, cell_type: proposal.kind, source: after(proposal), metadata };
        this.model.sharedModel.insertCell(this.placeFor(proposal), cell);
      } else {
        this.cellOf(proposal)!.sharedModel.setSource(after(proposal));
      }
      return this.cellOf(proposal)!;
    });
    this.decide(open, 'accepted');
    // Activating a cell makes JupyterLab visit every editor, so the change is painted first.
    const changed = cells.filter((_, index) => !open[index].is_new);
    const next = changed.at(-1) ?? this.panel.content.activeCell?.model;
    requestAnimationFrame(() => setTimeout(() => this.focusOn(next)));
    return cells;
  }

  /** Give the cell the focus, so that Ctrl-Z acts on it. */
  private focusOn(model?: ICellModel): void {
    const notebook = this.panel.content;
    const index = notebook.widgets.findIndex(cell => cell.model === model);
    if (index >= 0) {
      notebook.activeCellIndex = index;
      notebook.activeCell!.node.focus({ preventScroll: true });
    }
  }

  /** A new cell follows its neighbour, or else this output, and those proposed there before it. */
  private placeFor(proposal: Proposal): number {
    const ids = [...this.model.cells].map(cell => cell.id);
    const own = this.panel.content.widgets.findIndex(cell => cell.node.contains(this.node));
    const earlier = this.proposals
      .slice(0, this.proposals.indexOf(proposal))
      .filter(other => other.is_new && other.cell === proposal.cell)
      .map(other => ids.indexOf(other.id));
    return 1 + Math.max(ids.includes(proposal.cell) ? ids.indexOf(proposal.cell) : own, ...earlier);
  }

  private run(models: ICellModel[]): void {
    const notebook = this.panel.content;
    const cells = notebook.widgets.filter(cell => models.includes(cell.model));
    if (cells.length) {
      void NotebookActions.runCells(notebook, cells, this.panel.sessionContext);
    }
  }

  private decide(proposals: Proposal[], decision: Decision): void {
    const made = Object.fromEntries(proposals.map(({ id }) => [id, decision]));
    this.model.setMetadata(DECISIONS, { ...decisionsIn(this.model), ...made });
    this.onUpdateRequest();
  }
}

/** The renderer is safe for an untrusted notebook, since all that it shows is text. */
export function showProposals(panel: NotebookPanel): void {
  const factory = { safe: true, mimeTypes: [MIME], createRenderer: () => new Proposals(panel) };
  panel.content.rendermime.addFactory(factory, 0);
}
