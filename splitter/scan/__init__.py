"""Turns files, trees and packages into inventories of their GPU code."""
