//! Names and values in one string, so that a tiny member takes little more memory than its text.

use std::ops::Range;

use crate::wire::reserve_gently;

/// A map from names to text, sorted by name.
#[derive(Clone, Default)]
pub(super) struct Table {
    /// Each name followed by its value, in the order in which they were set.
    text: String,
    /// The sorted entries are split into pages, so that an insertion moves only a few of them.
    /// Nearly every table has just this first one.
    first_page: Vec<Entry>,
    /// Invariant: none of these is empty.
    later_pages: Vec<Vec<Entry>>,
    /// The bytes of `text` that belong to replaced or removed members.
    unused: usize,
}

impl Table {
    pub(super) fn is_empty(&self) -> bool {
        self.first_page.is_empty() && self.later_pages.is_empty()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let (page, at) = self.find(name);
        Some(&self.text[self.page(page)[at.ok()?].value()])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.first_page.iter().chain(self.later_pages.iter().flatten());
        entries.map(|entry| (&self.text[entry.name()], &self.text[entry.value()]))
    }

    /// Sets a member. Returns `None`, and changes nothing, if the text would pass 4 GiB.
    pub(super) fn insert(&mut self, name: &str, value: &str) -> Option<()> {
        const PAGE_LEN: usize = 1024;

        let (page, at) = self.find(name);
        let (mut start, len) = (self.text.len(), name.len() + value.len());
        u32::try_from(start + len).ok()?;
        // A member that is set again and again, as a delta's counter is, keeps its place at the end.
        let is_last = at.is_ok_and(|at| self.page(page)[at].end as usize == start);
        if let (Ok(at), true) = (at, is_last) {
            start = self.page(page)[at].start as usize;
            self.text.truncate(start);
        }
        let end = (start + len) as u32;
        let entry = Entry { start: start as u32, value_start: (start + name.len()) as u32, end };
        if self.text.capacity() < start + len {
            self.text.reserve_exact(len + (start / 4).max((2 * (start + len)).min(256)));
        }
        self.text.push_str(name);
        self.text.push_str(value);

        let entries = self.page_mut(page);
        match at {
            Ok(at) => {
                let replaced = std::mem::replace(&mut entries[at], entry);
                if !is_last {
                    self.release(replaced);
                }
            }
            Err(at) => {
                reserve_gently(entries);
                entries.insert(at, entry);
                if entries.len() == PAGE_LEN {
                    let upper_half = entries.split_off(PAGE_LEN / 2);
                    entries.shrink_to_fit();
                    self.later_pages.insert(page, upper_half);
                }
            }
        }
        Some(())
    }

    pub(super) fn remove(&mut self, name: &str) {
        let (page, Ok(at)) = self.find(name) else { return };
        let removed = self.page_mut(page).remove(at);
        if page > 0 && self.page(page).is_empty() {
            self.later_pages.remove(page - 1);
        }
        self.release(removed);
    }

    /// The page where `name` belongs, and the result of a binary search in it.
    fn find(&self, name: &str) -> (usize, Result<usize, usize>) {
        let name_of = |entry: &Entry| &self.text.as_bytes()[entry.name()];
        let page = self.later_pages.partition_point(|page| name_of(&page[0]) <= name.as_bytes());
        (page, self.page(page).binary_search_by(|entry| name_of(entry).cmp(name.as_bytes())))
    }

    fn page(&self, page: usize) -> &[Entry] {
        if page == 0 { &self.first_page } else { &self.later_pages[page - 1] }
    }

    fn page_mut(&mut self, page: usize) -> &mut Vec<Entry> {
        if page == 0 { &mut self.first_page } else { &mut self.later_pages[page - 1] }
    }

    /// Counts an entry's text as unused, and copies the rest once that is the smaller part.
    fn release(&mut self, entry: Entry) {
        self.unused += (entry.end - entry.start) as usize;
        if self.unused <= self.text.len() / 2 {
            return;
        }
        let mut text = String::with_capacity(self.text.len() - self.unused);
        for entry in self.first_page.iter_mut().chain(self.later_pages.iter_mut().flatten()) {
            let (start, name_len) = (text.len() as u32, entry.value_start - entry.start);
            text.push_str(&self.text[entry.start as usize..entry.end as usize]);
            *entry = Entry { start, value_start: start + name_len, end: text.len() as u32 };
        }
        (self.text, self.unused) = (text, 0);
    }
}

/// Where one member lies in the text.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    value_start: u32,
    end: u32,
}

impl Entry {
    fn name(self) -> Range<usize> {
        self.start as usize..self.value_start as usize
    }

    fn value(self) -> Range<usize> {
        self.value_start as usize..self.end as usize
    }
}
